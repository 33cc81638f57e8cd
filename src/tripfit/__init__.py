"""A travel recommender that knows what people can afford."""
