"""The ground truth computed from a CT: 3D lungs, label, hidden lung and body size."""
