"""Tools for rule authors: searching rules, checking rules and measuring coverage."""
