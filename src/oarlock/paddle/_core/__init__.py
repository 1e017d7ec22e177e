"""What the public functions share: reading arguments, promotion, calling operators and publishing names."""
