"""Stored FAQs, and matching customers' messages to their entries. See docs/faq.md."""
