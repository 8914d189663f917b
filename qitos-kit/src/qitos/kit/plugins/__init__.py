"""What the kit registers, a module for each area. These modules import no component."""
