"""What the ranker knows of each item in a list: compiled, and the same offline and live.

A feature is a pure function of the list, the visitor's earlier records, and the model's tables.
Each module names one group of features and fills them in. ``describe`` runs them all.
"""
