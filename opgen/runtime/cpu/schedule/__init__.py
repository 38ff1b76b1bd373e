"""Pure decisions: from a plan, its shapes and a `Machine` to frozen schedules. Nothing runs here.

`call.schedule_call` is the way in. It lays the tensors out, groups the steps into tiles, and asks
`kernels.schedule_kernel` and `products.schedule_product` about each step.
"""
