"""Addresses, accesses and the layout of LDS."""
