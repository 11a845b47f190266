"""What a split counted."""

LEFT_OUT_OF_SPLIT = {
    "without_id": "no user or item",
    "without_time": "no time",
    "after_end": "at or after the end",
    "short_history": "too short a history",
    "cold_user": "user not in train",
    "cold_item": "item not in train",
}
