"""Our speed and quality beside the peers', measured in one run. See docs/performance.md."""
