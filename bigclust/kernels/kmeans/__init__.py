"""Seeding, assigning rows to centres, and the sums that move them."""
