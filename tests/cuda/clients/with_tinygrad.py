from tinygrad import Tensor

numbers = Tensor([float(one) for one in range(100)])
print(numbers.device, (numbers * 2).sum().item())
