"""The stages that commands share, and the folder that they write."""
