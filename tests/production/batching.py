"""Handlers whose calls share batches. A batch starts only when it is full."""

from amaze import batched, remote

SIZE = 6


@batched(max_size=SIZE, max_wait=60)
async def squares(numbers):
    return [(number**2, sorted(numbers)) for number in numbers]


@batched(max_size=SIZE, max_wait=60)
def cubes(numbers):
    if -1 in numbers:
        raise KeyError("no cube")
    return [(number**3, sorted(numbers)) for number in numbers]


@remote(graph_id="batching")
async def square(number):
    return await squares(number)


@remote(graph_id="batching")
async def cube_on_the_loop(number):
    return await cubes(number)


@remote(graph_id="batching")
def cube_on_a_thread(number):
    return cubes(number)


served = remote(squares, graph_id="batching", name="served")
