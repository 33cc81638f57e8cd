"""The default model: a choice model whose terms are weighted on held-out bookings."""
