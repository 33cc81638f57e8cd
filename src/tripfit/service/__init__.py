"""The live service: routes, the state behind them, the log, and the console page."""
