"""Bugs to plant in a child, to show that the harness would catch them."""

from dataclasses import replace

from tminus.store.journal import Journal


def late_position():
    """Save the reader's position after the chunk's commit, in a transaction of its own."""
    record, publish = Journal.record, Journal.publish
    unsaved = []

    def record_all_but_position(journal, connection, entry, *more, **options):
        unsaved[:] = [entry.position]
        record(journal, connection, replace(entry, position=journal.current.position), *more, **options)

    def save_position_and_publish(journal, *arguments, **options):
        if unsaved:
            position = unsaved.pop()
            journal.database.write(lambda connection: journal.advance(connection, position=position))
        publish(journal, *arguments, **options)

    Journal.record, Journal.publish = record_all_but_position, save_position_and_publish
