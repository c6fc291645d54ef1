package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vapi/tags"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
)

type placement struct{ region, zone string }

// place climbs from the VM's host, then its resource pool, then the VM itself, until one chain holds both tags.
func (m machine) place(ctx context.Context, categories zoneCategories) (placement, error) {
	if categories.Region == "" || categories.Zone == "" {
		return placement{}, nil
	}
	client := rest.NewClient(m.vcenter.client)
	if err := client.Login(ctx, m.vcenter.account); err != nil {
		return placement{}, err
	}
	defer func() { _ = client.Logout(ctx) }()

	for _, start := range []*types.ManagedObjectReference{m.Runtime.Host, m.ResourcePool, &m.Self} {
		if start == nil {
			continue
		}
		chain, err := mo.Ancestors(ctx, m.vcenter.client, m.vcenter.client.ServiceContent.PropertyCollector, *start)
		if err != nil {
			return placement{}, err
		}
		found, err := climb(ctx, tags.NewManager(client), chain, categories)
		if err != nil || found.complete() {
			return found, err
		}
	}
	return placement{}, fmt.Errorf("vSphere region category %s and zone category %s do not both match a tag",
		categories.Region, categories.Zone)
}

// climb reads tags from the end of a chain to its root. Until both are known, a higher tag replaces a lower one.
func climb(ctx context.Context, manager *tags.Manager, chain []mo.ManagedEntity, categories zoneCategories) (placement, error) {
	var found placement
	for _, entity := range slices.Backward(chain) {
		attached, err := manager.GetAttachedTags(ctx, entity)
		if err != nil {
			return placement{}, err
		}
		for _, tag := range attached {
			category, err := manager.GetCategory(ctx, tag.CategoryID)
			if err != nil {
				return placement{}, err
			}
			switch category.Name {
			case categories.Region:
				found.region = tag.Name
			case categories.Zone:
				found.zone = tag.Name
			}
			if found.complete() {
				return found, nil
			}
		}
	}
	return found, nil
}

func (p placement) complete() bool { return p.region != "" && p.zone != "" }
