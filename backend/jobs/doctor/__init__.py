"""`nerfsmith doctor`. Only the trial imports torch, in a process of its own, so a broken torch can be reported."""
