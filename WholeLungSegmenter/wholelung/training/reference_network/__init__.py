"""Training of the reference network, on disease that is synthesised in clear lungs."""
