"""How a watermark follows the times in each batch."""
