package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/raftonce/raftonce/internal/admin"
)

func showStatus(ctx context.Context, t *tool, _ []string) error {
	ctx, cancel := t.within(ctx)
	defer cancel()
	r, err := t.client.Survey(ctx)
	if err != nil {
		return err
	}
	if err := show(t, r, describe(r)); err != nil || len(r.Problems) == 0 {
		return err
	}
	return errUnhealthy
}

func describe(r *admin.Report) string {
	var b strings.Builder
	leader := "none"
	if r.Leader != "" {
		leader = word(r.Leader)
	}
	fmt.Fprintf(&b, "cluster %s, leader %s, term %d, service version %d", cmp.Or(r.Cluster, "none"), leader, r.View.Term, r.View.AgreedVersion)
	if r.View.AgreedFormat != 0 {
		fmt.Fprintf(&b, ", format %d", r.View.AgreedFormat)
	}
	b.WriteString("\n\n")
	var rows [][]string
	for _, member := range r.Members {
		rows = append(rows, statusRow(member))
	}
	fmt.Fprintln(&b, table("ID ADDRESS ROLE STAGE READY LAG FORMAT SERVICE APPLIED HASH DIVERGED", rows))
	if rows = nil; len(r.View.Links) > 0 {
		for _, link := range r.View.Links {
			rows = append(rows, []string{word(link.Lane), string(link.State), number(link.Waiting)})
		}
		fmt.Fprintf(&b, "\n%s\n", table("LINK STATE WAITING", rows))
	}
	fmt.Fprintf(&b, "\n%d commands run; waiting: %d offers, %d effects", r.View.Commands, r.View.Offers, r.View.Effects)
	if r.View.Lanes > 0 {
		fmt.Fprintf(&b, ", %d lanes", r.View.Lanes)
	}
	b.WriteString("\n")
	var tables []string
	for _, one := range r.View.Tables {
		if one.Limit > 0 {
			tables = append(tables, fmt.Sprintf("%s %d/%d", one.Name, one.Used, one.Limit))
		}
	}
	fmt.Fprintln(&b, strings.Join(tables, ", "))
	for _, problem := range r.Problems {
		fmt.Fprintf(&b, "\nproblem: %s", strings.ReplaceAll(problem, "\n", "; "))
	}
	for _, warning := range r.Warnings {
		fmt.Fprintf(&b, "\nwarning: %s", warning)
	}
	return strings.TrimSpace(b.String())
}

func statusRow(member admin.Row) []string {
	row, s := []string{word(member.ID), word(member.Addr), member.Role}, member.Status
	if s == nil {
		return append(row, "unreachable", "no", "-", "-", "-", "-", "-", "-")
	}
	ready, diverged := "yes", "no"
	if s.NotReady != "" {
		ready = "no"
	}
	if s.DivergedAt != 0 {
		diverged = "by " + number(s.DivergedAt)
	}
	return append(row, string(s.Stage), ready, number(member.Lag), number(s.Format), number(s.ServiceVersion), number(s.Applied), s.Hash, diverged)
}
