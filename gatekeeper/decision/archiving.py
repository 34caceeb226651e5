"""Takes the oldest fingerprints out of a table's verdict, without forgetting who may write them.

A consumer that meets one finds it unjudged, and so waits and reports it. `TableState.recalling`
then puts it back, admitted or refused as it was.
"""

from gatekeeper.decision.state import Archived, TableState

MAX_RETIRED = 32


def archived(state: TableState) -> TableState:
    """One fingerprint of each set of writers stays in the verdict.

    A row that leaves columns out may be of any retired era. Were the only refused one to go, such a
    row would be admitted.
    """
    if unlisted := [s for s in state.archive if s.writers not in state.retired.values()]:
        state = state.recalling(*(group.fingerprints.split()[-1] for group in unlisted))
    if len(state.retired) <= MAX_RETIRED:
        return state
    in_use = {*state.shapes, *(alias for alias, of in state.aliases.items() if of in state.shapes)}
    latest = {writers: shape for shape, writers in state.retired.items()}
    spare = [s for s, writers in state.retired.items() if s not in in_use and latest[writers] != s]
    if not (going := dict.fromkeys(spare[:-MAX_RETIRED])):
        return state
    texts = {group.writers: group.fingerprints for group in state.archive}
    for shape in going:
        writers = state.retired[shape]
        texts[writers] = f"{texts.get(writers, '')} {shape}".lstrip()
    return state.but(
        archive=[Archived(writers=writers, fingerprints=text) for writers, text in texts.items()],
        retired={shape: names for shape, names in state.retired.items() if shape not in going},
        aliases={alias: of for alias, of in state.aliases.items() if of not in going},
        schema_ids={id_: shape for id_, shape in state.schema_ids.items() if shape not in going},
    )
