"""Whether git did anything in a private folder. Most runs commit nothing, and these answers start no git."""

from outrider.host.sandbox.git import merge_state, plain_files, refs
from outrider.host.sandbox.git.view import Repository


def has_changed(repository: Repository) -> bool:
    private = repository.private
    return (
        was_index_written(repository)
        or has_objects(repository)
        or refs.value_in(plain_files.read(private, "HEAD")) != repository.head
        or refs.loose_in(private) != repository.loose_refs
        or refs.packed_in(private) != refs.packed_in(repository.start)
        or merge_state.state_of(private) != merge_state.state_of(repository.start)
    )


def was_index_written(repository: Repository) -> bool:
    return plain_files.signature(f"{repository.private}/index") != repository.index_signature


def has_objects(repository: Repository) -> bool:
    return plain_files.has_files(repository.private, "objects", but="objects/info/alternates")
