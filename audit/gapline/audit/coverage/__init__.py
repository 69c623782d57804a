"""Coverage: five separate answers to "what exactly is complete?" for each run."""
