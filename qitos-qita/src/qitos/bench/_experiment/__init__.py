"""An experiment's file, its arms and its output folder."""
