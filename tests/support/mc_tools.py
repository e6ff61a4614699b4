"""Prints and encodes single machine IR instructions."""

from irlower.emit import machine_code
from irlower.mc import encoder, printer
from irlower.mir.mc_lowering import McLowering


def lower_instruction(inst, function):
    return McLowering(function, for_encoding=True).lower_inst(inst)


def format_instruction(inst, function):
    return printer.format_inst(lower_instruction(inst, function))


def encode_instruction(inst, function):
    return encoder.encode_inst(lower_instruction(inst, function))


def list_encoding_fields(inst, function):
    return encoder.list_encoding_fields(lower_instruction(inst, function))


def encode_function(function):
    return machine_code.encode_function(function)[0]
