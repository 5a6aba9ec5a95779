from spilift.optics.patterns import order_name as order_name
