"""`samovar demo`. It uses the product as a person would, through its commands and REST."""
