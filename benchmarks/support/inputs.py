"""A look inside a call."""

from masklight.running.inputs import read_inputs


def inputs_of(model, image, **options):
    """The image and its regions as a call reads them."""
    return read_inputs(model.black_box, model.limits, image, (), options)
