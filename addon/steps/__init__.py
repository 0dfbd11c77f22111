"""The panel's actions as functions. Each starts a task and returns at once, or raises UserError."""
