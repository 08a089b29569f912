"""hit@1 and hit@5 of ranked mode and its baselines: python -m benchmarks.memory.ranking"""

from memory_search.tests import recall

if __name__ == "__main__":
    for system in (recall.session_bm25, recall.session_bm25_without_stop_words, recall.ranked_mode):
        scores = recall.evaluate(system, seeds=range(20))
        figures = "   ".join(
            f"{group} {scores[group][0]:.1%} / {scores[group][1]:.1%}" for group in ("en", "zh", "all")
        )
        print(f"{system.__name__:32} {figures}")
