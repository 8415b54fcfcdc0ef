//! The dashboard: its data, and the page in a real browser.
