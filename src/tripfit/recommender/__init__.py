"""Lists from bookings: what is on offer, who booked what, and the models that score the two."""
