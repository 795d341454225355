"""What can be worked out about generic SSA without changing it."""
