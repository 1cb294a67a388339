"""The methods as scikit-learn estimators. Nothing below this package imports scikit-learn at start-up."""
