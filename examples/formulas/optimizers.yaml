# Optimizer steps, as formulas over lists. Build them with opwright.load.

- op : adamw_step_
  doc : One step of AdamW, as in torch.optim.AdamW. `step` counts from 1.
  args : (Tensor[] params, Tensor[] grads, Tensor[] exp_avgs, Tensor[] exp_avg_sqs, int step,
          float lr = 1e-3, float beta1 = 0.9, float beta2 = 0.999, float eps = 1e-8,
          float weight_decay = 1e-2)
  output : Tensor[](new_params), Tensor[](new_exp_avgs), Tensor[](new_exp_avg_sqs)
  formula :
    new_exp_avgs : beta1 * exp_avgs + (1 - beta1) * grads
    new_exp_avg_sqs : beta2 * exp_avg_sqs + (1 - beta2) * grads * grads
    # Terms of attributes alone are worked out once, so they are kept together.
    step_size : lr / (1 - beta1 ** step)
    spread : sqrt(new_exp_avg_sqs) * rsqrt(1 - beta2 ** step) + eps
    new_params : params * (1 - lr * weight_decay) - step_size * new_exp_avgs / spread
  inplace : (params -> new_params), (exp_avgs -> new_exp_avgs), (exp_avg_sqs -> new_exp_avg_sqs)

- op : soft_sign_step
  doc : A step of smoothed sign descent that can be differentiated, so that `lr` can be learnt.
  args : (Tensor[] params, Tensor[] grads, Tensor lr, float softness = 1.0)
  output : Tensor[](out)
  formula : params - lr * tanh(grads / softness)
  backward : auto
