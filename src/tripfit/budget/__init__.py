"""What a traveller spends, in money and days, as a belief that bookings and clicks move."""
