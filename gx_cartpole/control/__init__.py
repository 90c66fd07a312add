"""Linear control: linear models of an env, and the gains that are designed from them."""
