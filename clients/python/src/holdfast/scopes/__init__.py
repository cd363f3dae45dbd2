"""Scopes: context managers that acquire locks, refresh them and release them."""
