package bootstrap

func (v *validator) validateSettings() {}
