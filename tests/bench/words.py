"""A case says what it wants as a command line would. This reads it for the other interfaces."""

from argparse import ArgumentParser


def parse(words):
    parser = ArgumentParser()
    parser.add_argument("verb")
    parser.add_argument("name")
    for option in ("--date", "--reason", "--export", "--apply"):
        parser.add_argument(option)
    for flag in ("--reload", "--dry-run"):
        parser.add_argument(flag, action="store_true")
    parser.add_argument("-p", action="append", default=[])
    asked = parser.parse_args(words)
    asked.parameters = dict(each.split("=") for each in asked.p)
    return asked
