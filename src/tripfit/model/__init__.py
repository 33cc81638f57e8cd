"""The trained model as a whole: training it, asking it, and its file."""
