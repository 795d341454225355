"""What the hardware does not see to itself: memory order, waits, hazards and errata."""
