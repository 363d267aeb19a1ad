"""Schedules for GPUs: what each kernel shape recognises, and how its fields are chosen."""
