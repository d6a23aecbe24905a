# The LSTM. docs/lstm.md describes its shapes and the order of its weights.

- op : cudnn_lstm
  doc : A stack of LSTM layers over x of shape [steps, batch, input]. `weight_list` holds w_ih and
    w_hh for each layer and direction, then b_ih and b_hh in the same order; without it, `w` holds
    the same values packed, and there is no gradient. Steps past a `sequence_length` give zeros and
    keep the state. Dropout acts between layers, and a `seed` of 0 draws a new mask on each call.
  args : (Tensor x, Tensor init_h, Tensor init_c, Tensor w, Tensor[] weight_list, Tensor sequence_length, float dropout_prob = 0.0, bool is_bidirec = false, int hidden_size = 100, int num_layers = 1, bool is_test = false, int seed = 0)
  output : Tensor(out), Tensor(last_h), Tensor(last_c), Tensor(reserve), Tensor(state_out)
  infer_meta :
    func : LstmInferMeta
    param : [x, init_h, init_c, w, weight_list, sequence_length, dropout_prob, is_bidirec, hidden_size, num_layers]
  kernel :
    func : cudnn_lstm
    data_type : x
  dtypes : floats
  optional : w, weight_list, sequence_length
  intermediate : reserve
  autocast : low
  backward : cudnn_lstm_grad

- backward_op : cudnn_lstm_grad
  forward : cudnn_lstm
  args : (Tensor x, Tensor init_h, Tensor init_c, Tensor[] weight_list, Tensor sequence_length, Tensor out, Tensor reserve, Tensor state_out, Tensor out_grad, Tensor last_h_grad, Tensor last_c_grad, float dropout_prob = 0.0, bool is_bidirec = false, int hidden_size = 100, int num_layers = 1, bool is_test = false, int seed = 0)
  output : Tensor(x_grad), Tensor(init_h_grad), Tensor(init_c_grad), Tensor[](weight_list_grad){weight_list.size()}
  infer_meta :
    func : LstmGradInferMeta
    param : [x, init_h, init_c, weight_list, sequence_length, reserve, state_out, out_grad, last_h_grad, last_c_grad, dropout_prob, is_bidirec, hidden_size, num_layers]
  checks_shapes : true
  kernel :
    func : cudnn_lstm_grad
    param : [x, weight_list, sequence_length, reserve, state_out, out_grad, last_h_grad, last_c_grad, dropout_prob, is_bidirec, hidden_size, num_layers, is_test]
    data_type : x
  optional : weight_list, sequence_length, weight_list_grad
  no_need_buffer : init_h, init_c, out
