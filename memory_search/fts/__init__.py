"""The search index. It knows nothing of Django: sessions are ids, and who may see them is a set that it is given."""
