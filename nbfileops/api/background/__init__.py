"""Work that goes on after its cell has ended: jobs and watches."""
