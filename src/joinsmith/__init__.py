"""Learn features and a model from related tables, and get the features back as SQL."""
