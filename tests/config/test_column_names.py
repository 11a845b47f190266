import pytest

from sparkrec.config.columns import suggests

# For each kind: names that suggest it, and names that do not.
EXAMPLES = {
    "grade": (
        "label Book-Rating rating:float review.stars relevanceScore is_click y_true score is_purchase",
        "quantity price average_rating rated_at record_label click_time country release purchase_date",
    ),
    "count of actions": ("num_clicks nPurchases click_count", "clicks_per_day num_rooms count"),
    "kind of event": (
        "event event_type eventName action behavior_type type",
        "event_time event_id device_type name transaction",
    ),
    "score": ("final_score y_pred predictedRating proba", "credit_score prediction_date rating"),
    "session": ("session_id sessionid user_session page_view_id visit", "session_length order_id is_session list"),
    "list": ("recommendations product_ids rec_1 1 top_k", "tags title"),
    "model": ("model_version algorithm algoName rec_strategy variant run_id", "source car_model"),
    "item": ("sku product_id StockCode itemid", "item_price user_id"),
    "time": ("served_at derived_tstamp eventTime", "timezone format"),
    "experiment": (
        "experiment_id experimentName properties.$feature_flag flag_key experiment_key test_id",
        "experiment_group variation_id is_test latest_id",
    ),
    "visitor": (
        "anonymous_id anonymousId user_pseudo_id domain_userid distinct_id $device_id amplitude_id",
        "user_id device_type session_id",
    ),
    "grouping": ("store_id geo.city geo_region Billing-City dma", "test_group order_state capacity"),
    "order status": ("status Financial-Status order_state Cancelled-at is_refunded", "marital_status state"),
    "quantity": ("qty ti_quantity Lineitem-quantity $quantity units", "stock_quantity unit_price"),
    "item of an order": ("product_id ti_sku Lineitem-sku $productId item_name", "variant_id item_price"),
    "order": ("ecommerce.transaction_id tr_orderid InvoiceNo order_number", "order_date sort_order"),
    "order total": ("Total total_price tr_total ecommerce.purchase_revenue order_value", "total_clicks price"),
}


@pytest.mark.parametrize("kind", EXAMPLES)
def test_what_a_name_suggests(kind):
    telling, others = (names.split() for names in EXAMPLES[kind])
    assert [name for name in telling + others if suggests(kind, name)] == telling
