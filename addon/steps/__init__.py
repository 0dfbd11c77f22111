"""The work behind the panel's buttons. Each function starts a task and returns at once, or raises UserError."""
