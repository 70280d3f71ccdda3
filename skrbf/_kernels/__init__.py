"""Compiled passes over one chunk of rows. No policy and no scikit-learn here."""
