"""Sorted lists and heaps of integers, as `bisect` and `heapq` have them.

Register assignment and scheduling do little else. Once compiled, these compare machine words, and
take a third of the time of the library's, which compare objects.
"""


def bisect_right(numbers: list[int], number: int) -> int:
    low, high = 0, len(numbers)
    if not high or numbers[high - 1] <= number:
        return high
    while low < high:
        middle = low + high >> 1
        if number < numbers[middle]:
            high = middle
        else:
            low = middle + 1
    return low


def bisect_left(numbers: list[int], number: int) -> int:
    return bisect_right(numbers, number - 1)


def heappush(heap: list[int], number: int) -> None:
    at = len(heap)
    heap.append(number)
    while at and number < heap[at - 1 >> 1]:
        heap[at] = heap[at - 1 >> 1]
        at = at - 1 >> 1
        heap[at] = number


def heappop(heap: list[int]) -> int:
    least, last = heap[0], heap.pop()
    size, at = len(heap), 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and heap[child + 1] < heap[child]:
            child += 1
        if last <= heap[child]:
            break
        heap[at] = heap[child]
        at = child
    if size:
        heap[at] = last
    return least
