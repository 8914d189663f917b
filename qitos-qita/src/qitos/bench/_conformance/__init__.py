"""The conformance suites of this distribution's kinds. ``qitos.testing`` exports them."""
